"""Compare FLMP, LIM and TSD on real audiovisual speech data: ``python -m occam_models``."""

import occam_pymc as oc
from occam_models import integration_models, load_asi_ashi


def main() -> None:
    """Print the comparison for experiment 1a of the asi/ashi data."""
    models = integration_models(
        load_asi_ashi("1a"), factors=["visual", "audio"], response="n_ashi", trials="n_trials"
    )
    print('How do listeners combine a face and a voice to tell "asi" from "ashi"?')
    print("Data: Cummings, Karboga, Yang & Jaeger, experiment 1a, 60 listeners pooled.\n")
    print(oc.compare(models, random_seed=1))


if __name__ == "__main__":
    main()
