"""Models whose graphs are awkward to read or to batch."""

from functools import cache

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor
import pytensor.tensor as pt
from pytensor import sparse
from pytensor.compile.ops import wrap_py
from pytensor.graph import Op
from scipy import stats
from scipy.sparse import csr_matrix
from scipy.special import expit, log_expit

from tests.truth.case import Case
from tests.truth.integrals import gamma_poisson, gaussian, log_gauss, log_gauss_2d


@cache
def _bandit(n_trials):
    """The choices and rewards of a simulated Q-learner on two arms."""
    rng = np.random.default_rng(n_trials)
    values, choices, rewards = np.full(2, 0.5), [], []
    for _ in range(n_trials):
        choice = int(rng.random() < expit(4.0 * (values[1] - values[0])))
        reward = float(rng.random() < (0.35, 0.65)[choice])
        values[choice] += 0.3 * (reward - values[choice])
        choices.append(choice)
        rewards.append(reward)
    return np.array(choices), np.array(rewards)


def _q_log_likelihood(rate, beta, choices, rewards):
    values, total = [0.5, 0.5], 0.0
    for choice, reward in zip(choices, rewards, strict=True):
        total = total + log_expit(beta * (values[choice] - values[1 - choice]))
        values[choice] = values[choice] + rate * (reward - values[choice])
    return total


def _q_values(rate, choices, rewards):
    """The values of both arms before each trial."""

    def learn(choice, reward, values, rate):
        return pt.set_subtensor(values[choice], values[choice] + rate * (reward - values[choice]))

    start = pt.as_tensor(np.full(2, 0.5))
    after = pytensor.scan(
        learn,
        sequences=[pt.as_tensor(choices), pt.as_tensor(rewards)],
        outputs_info=[start],
        non_sequences=[rate],
        return_updates=False,
    )
    return pt.concatenate([start[None], after[:-1]])


def scan_learning_rate():
    """Q-learning with one parameter, and the choices as an observed variable."""
    choices, rewards = _bandit(60)
    with pm.Model() as model:
        values = _q_values(pm.Beta("rate", 2, 2), choices, rewards)
        pm.Bernoulli("y", logit_p=4.0 * (values[:, 1] - values[:, 0]), observed=choices)

    def log_f(rate):
        return stats.beta.logpdf(rate, 2, 2) + _q_log_likelihood(rate, 4.0, choices, rewards)

    return Case(model, log_gauss(log_f, 0.0, 1.0))


def scan_q_learning():
    """Q-learning over 200 trials, with a softmax likelihood in a Potential."""
    choices, rewards = _bandit(200)
    with pm.Model() as model:
        rate, beta = pm.Beta("rate", 1, 1), pm.HalfNormal("beta", 5.0)
        logits = beta * _q_values(rate, choices, rewards)
        log_p = logits - pt.logsumexp(logits, axis=1, keepdims=True)
        pm.Potential("y", log_p[np.arange(200), choices].sum())

    def log_f(rate, beta):
        return stats.halfnorm.logpdf(beta, scale=5) + _q_log_likelihood(
            rate, beta, choices, rewards
        )

    return Case(model, log_gauss_2d(log_f, (0.0, 1.0), (0.0, 25.0)))


def black_box_function():
    """A NumPy forgetting curve without a gradient, by `wrap_py`."""
    delays, recalled = np.array([1.0, 3.0, 6.0, 12.0]), np.array([34, 25, 17, 6])

    @wrap_py(itypes=[pt.dscalar, pt.dscalar], otypes=[pt.dvector])
    def retention(start, decay):
        return start * np.exp(-decay * delays)

    with pm.Model() as model:
        p = retention(pm.Beta("start", 2.0, 1.0), pm.Uniform("decay", 0.0, 1.0))
        pm.Binomial("y", 40, p, observed=recalled)

    def log_f(start, decay):
        p = start[..., None] * np.exp(-decay[:, None] * delays)
        return np.log(2 * start) + stats.binom.logpmf(recalled, 40, p).sum(-1)

    return Case(model, log_gauss_2d(log_f, (0.0, 1.0), (0.0, 1.0)))


class _LineLogLikelihood(Op):
    """An Op that keeps its data to itself, where no reader of the graph can see them."""

    itypes = (pt.dvector,)
    otypes = (pt.dvector,)

    def __init__(self, x, y):
        self.x, self.y = x, y

    def perform(self, node, inputs, outputs):
        intercept, slope = inputs[0]
        residuals = self.y - intercept - slope * self.x
        outputs[0][0] = -0.5 * (residuals**2 + np.log(2 * np.pi))


def _black_box_line(y):
    x = np.linspace(0.0, 3.0, y.size)
    with pm.Model() as model:
        pm.Potential("y", _LineLogLikelihood(x, y)(pm.Normal("line", 0.0, 2.0, shape=2)))
    return Case(model, gaussian(y, 4.0 * (1 + np.outer(x, x)) + np.eye(y.size)))


def black_box_op():
    """The whole likelihood is a subclass of Op."""
    return _black_box_line(np.array([0.4, 1.9, 1.2, 3.1, 3.3, 4.8]))


def black_box_op_other_data():
    """The same graph around an Op with other data: it must not get the first one's function."""
    return _black_box_line(np.array([2.2, 0.7, 0.9, -1.4, -0.8, -2.9]))


def data_changed_after_building():
    """Predictors, responses and a prior's width are all replaced, and the length changes."""
    x, y = np.array([-1.0, -0.2, 0.5, 1.1, 2.0]), np.array([-1.6, 0.1, 0.4, 1.9, 2.6])
    with pm.Model() as model:
        inputs, outputs = pm.Data("x", np.zeros(3)), pm.Data("response", np.ones(3))
        slope = pm.Normal("slope", 0.0, pm.Data("width", 10.0))
        pm.Normal("y", slope * inputs, 0.5, observed=outputs, shape=inputs.shape)
        pm.set_data({"x": x, "response": y, "width": 1.5})
    return Case(model, gaussian(y, 1.5**2 * np.outer(x, x) + 0.25 * np.eye(5)))


def data_resizes_parameters():
    """New coordinates change the number of parameters after building."""
    hits = np.array([3, 8, 5, 9])
    with pm.Model(coords={"item": ["a", "b"]}) as model:
        observed = pm.Data("hits", np.array([1, 2]), dims="item")
        pm.Binomial("y", 10, pm.Beta("p", 2, 2, dims="item"), observed=observed, dims="item")
        pm.set_data({"hits": hits}, coords={"item": list("abcd")})
    return Case(model, stats.betabinom.logpmf(hits, 10, 2, 2).sum())


def nested_models():
    """Two named submodels use the same variable names and share a parent's parameter."""
    scores = {"left": np.array([0.8, 1.5, 1.1]), "right": np.array([-0.4, 0.3])}
    with pm.Model() as model:
        common = pm.Normal("common", 0.0, 1.0)
        for side, y in scores.items():
            with pm.Model(side):
                pm.Normal("y", pm.Normal("mu", common, 0.7), 0.5, observed=y)
    side = np.array([0, 0, 0, 1, 1])
    cov = 1.0 + 0.49 * np.equal.outer(side, side) + 0.25 * np.eye(5)
    return Case(model, gaussian(np.concatenate(list(scores.values())), cov))


def named_dims():
    """A `pymc.dims` model that broadcasts by name, with a zero-sum effect."""
    y = np.array([[0.9, 1.8, 0.2], [-0.3, 1.1, -1.0]])
    with pm.Model(coords={"group": ["a", "b"], "item": [1, 2, 3]}) as model:
        group = pmd.Normal("group_mean", 0.0, 1.0, dims="group")
        item = pmd.ZeroSumNormal("item_effect", sigma=0.8, core_dims="item")
        observed = pmd.as_xtensor(y, dims=("group", "item"))
        pmd.Normal("y", item + group, 0.5, observed=observed, dims=("group", "item"))
    groups = np.kron(np.eye(2), np.ones((3, 3)))
    items = 0.64 * np.kron(np.ones((2, 2)), np.eye(3) - 1 / 3)
    return Case(model, gaussian(y.ravel(), groups + items + 0.25 * np.eye(6)))


def named_dims_transformed():
    """A `pymc.dims` model with a transformed parameter, Data and a Deterministic."""
    y = np.array([[2, 7], [4, 5], [1, 9]])
    with pm.Model(coords={"day": range(3), "site": ["north", "south"]}) as model:
        counts = pmd.Data("counts", y, dims=("day", "site"))
        hourly = pmd.Gamma("hourly", 2.0, 4.0, dims="site")
        daily = pmd.Deterministic("daily", 8.0 * hourly)
        pmd.Poisson("y", daily, observed=counts, dims=("day", "site"))
    return Case(model, sum(gamma_poisson(column, 2.0, 0.5) for column in y.T))


def sparse_design():
    """Group effects through a sparse matrix, from either side."""
    rng = np.random.default_rng(12)
    design, y = np.eye(4)[rng.integers(4, size=30)], rng.normal(size=30)
    with pm.Model() as model:
        matrix = pm.Data("design", csr_matrix(design))
        first, second = pm.Normal("first", shape=4), pm.Normal("second", shape=(1, 4))
        mean = sparse.dot(matrix, first) + sparse.structured_dot(second, matrix.T)[0]
        pm.Normal("y", mean, observed=y)
    return Case(model, gaussian(y, 2 * design @ design.T + np.eye(30)))
