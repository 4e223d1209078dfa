"""Hierarchies of the field's usual size, in plain PyMC: a bandit task, and two races."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy import special, stats


def bandit(n=30, trials=200):
    """Q-learning with one rate for wins and one for losses."""
    rng = np.random.default_rng(1)
    x = rng.normal([-0.7, -1.1, 1.3], [0.6, 0.6, 0.4], (n, 3))
    rates, beta = special.expit(x[:, :2]), np.exp(x[:, 2])
    q, everyone = np.full((n, 2), 0.5), np.arange(n)
    choices, rewards = np.zeros((2, trials, n), dtype=int)
    for t in range(trials):
        choices[t] = rng.random(n) < special.expit(beta * (q[:, 1] - q[:, 0]))
        rewards[t] = rng.random(n) < np.where(choices[t] == t // 40 % 2, 0.75, 0.25)
        errors = rewards[t] - q[everyone, choices[t]]
        q[everyone, choices[t]] += rates[everyone, 1 - rewards[t]] * errors

    def learn(c, r, q0, q1, after_win, after_loss):
        rate = pt.where(r > 0, after_win, after_loss)
        return q0 + (1 - c) * rate * (r - q0), q1 + c * rate * (r - q1)

    with pm.Model() as model:
        mu, sd = pm.Normal("mu", [0, 0, 1]), pm.HalfNormal("sd", shape=3)
        x = mu + sd * pm.Normal("z", shape=(n, 3))
        q0, q1 = pytensor.scan(
            learn,
            sequences=[pt.as_tensor(a[:-1].astype(float)) for a in (choices, rewards)],
            outputs_info=[pt.full((n,), 0.5, dtype="float64")] * 2,
            non_sequences=[pm.math.sigmoid(x[:, 0]), pm.math.sigmoid(x[:, 1])],
            return_updates=False,
        )
        gaps = pt.concatenate([pt.zeros((1, n)), q1 - q0])
        pm.Bernoulli("y", logit_p=pt.exp(x[:, 2]) * gaps, observed=choices)
    return model


def _race(t, threshold, start_range, winner, loser, cdf=pm.math.invprobit):
    """The winner's density and the loser's survival (Brown & Heathcote, 2008)."""

    def pdf(z):
        return np.exp(-z * z / 2) / np.sqrt(2 * np.pi)

    near, far = (threshold - start_range) / t, threshold / t
    low, high = near - winner, far - winner
    density = (winner * (cdf(high) - cdf(low)) + pdf(low) - pdf(high)) / start_range
    low, high = near - loser, far - loser
    return density, t / start_range * (high * cdf(high) - low * cdf(low) + pdf(high) - pdf(low))


def simulated_race(n=19, trials=800):
    """A linear ballistic accumulator with three thresholds and positive drifts."""
    rng, condition = np.random.default_rng(2), np.arange(trials) % 3
    means, sds = np.log([0.7, 0.55, 0.3, 0.6, 1.2, 3, 0.18]), [0.2, 0.2, 0.3, 0.25, 0.3, 0.15, 0.2]
    p = np.exp(rng.normal(means, sds, (n, 7)))
    drifts = [
        stats.truncnorm.rvs(-p[:, [j]], np.inf, p[:, [j]], size=(n, trials), random_state=rng)
        for j in (4, 5)
    ]
    times = (p[:, condition] + p[:, [3]] * rng.random((2, n, trials))) / drifts
    correct, rt = times.argmin(axis=0).ravel(), (times.min(axis=0) + p[:, [6]]).ravel()

    def logp(rt, gap, start_range, winner, loser, t0):
        t = pt.maximum(rt - t0, 1e-3)
        density, survival = _race(t, gap + start_range, start_range, winner, loser)
        survival = 1 - (1 - survival) / pm.math.invprobit(loser)
        both = density / pm.math.invprobit(winner) * survival
        return pt.log(pt.maximum(pt.where(rt - t0 > 1e-3, both, 0), 1e-10))

    with pm.Model() as model:
        mu = pm.Normal("mu", np.log([0.5, 0.5, 0.5, 0.5, 1, 2, 0.2]), 0.7)
        p = pt.exp(pm.Normal("x", mu, pm.HalfNormal("sd", 0.5, shape=7), shape=(n, 7)))
        who = np.repeat(np.arange(n), trials)
        values = (p[who, j] for j in (np.tile(condition, n), 3, 4 + correct, 5 - correct, 6))
        pm.CustomDist("rt", *values, logp=logp, observed=rt)
    return model


def forstmann_trials(folder, n=19):
    """Each trial's participant and response time, and which parameters it uses."""
    rows = pd.read_csv(folder / "rt_forstmann_2008.csv")
    who = pd.factorize(rows["subject"], sort=True)[0]
    rows, who = rows[who < n], who[who < n]
    condition = pd.factorize(rows["emphasis"], sort=True)[0]
    correct = (rows["stimulus"] == rows["response"]).to_numpy(dtype=int)
    return who, rows["rt"].to_numpy(), (condition, 3, 4 + correct, 5 - correct, 6)


def forstmann(folder, n=19):
    """The model of Tran et al. (2021) for the data of Forstmann et al. (2008)."""
    who, rt, columns = forstmann_trials(folder, n)

    def logp(rt, threshold, start_range, winner, loser, t0):
        density, survival = _race(pt.maximum(rt - t0, 1e-9), threshold, start_range, winner, loser)
        both = pt.log(pt.maximum(density, 1e-50)) + pt.log(pt.maximum(survival, 1e-50))
        return pt.where(rt > t0, both, -230)

    with pm.Model() as model:
        mu, scales = pm.Normal("mu", shape=7), pt.sqrt(pm.InverseGamma("a", 0.5, 1, shape=7) / 4)
        precision = pm.Wishart("w", 8, np.eye(7)) * pt.outer(scales, scales)
        p = pt.exp(pm.MvNormal("x", mu, tau=precision, shape=(n, 7)))
        pm.CustomDist("rt", *(p[who, j] for j in columns), logp=logp, observed=rt)
    return model


def forstmann_by_hand(folder):
    """The likelihood alone, in NumPy, as a yardstick of time."""
    who, rt, columns = forstmann_trials(folder)

    def log_likelihood(x):
        *values, t0 = (np.exp(x)[who, j] for j in columns)
        both = np.log(np.maximum(_race(np.maximum(rt - t0, 1e-9), *values, special.ndtr), 1e-50))
        return np.where(rt > t0, both.sum(axis=0), -230).sum()

    return log_likelihood
