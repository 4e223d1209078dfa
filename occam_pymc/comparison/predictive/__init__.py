"""LOO and WAIC: how well each model predicts an observation, or a group, from the rest."""
