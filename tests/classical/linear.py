"""A normal linear model with known noise, and its closed forms."""

import numpy as np
import pymc as pm
from scipy import stats


class Linear:
    def __init__(self, design, y, sigma, scale):
        self.design, self.y, self.sigma, self.scale = (
            np.asarray(design),
            np.asarray(y),
            sigma,
            scale,
        )
        self.covariance = scale**2 * self.design @ self.design.T + sigma**2 * np.eye(len(y))

    def model(self):
        with pm.Model() as model:
            weights = pm.Normal("weights", 0.0, self.scale, shape=self.design.shape[1])
            pm.Normal("y", self.design @ weights, self.sigma, observed=self.y)
        return model

    def log_evidence(self, rows=slice(None)):
        return stats.multivariate_normal(cov=self.covariance[rows][:, rows]).logpdf(self.y[rows])

    def best_weights(self):
        return np.linalg.lstsq(self.design, self.y)[0]

    def max_log_likelihood(self):
        return stats.norm.logpdf(self.y, self.design @ self.best_weights(), self.sigma).sum()

    def log_predictive(self, held, training):
        """Of the rows `held` together, given the rows `training`."""
        return self.log_evidence(np.r_[training, held]) - self.log_evidence(training)


def line(count=24, seed=0):
    rng = np.random.default_rng(seed)
    x = np.linspace(-1, 1, count)
    return Linear(np.c_[np.ones(count), x], 1 + 2 * x + rng.normal(0, 0.5, count), 0.5, 3.0)


def quadratic_data(degree):
    """The same quadratic data, under `occam_models.polynomial` of any degree."""
    x = np.linspace(-1, 1, 30)
    y = 1 + x + 2 * x**2 + np.random.default_rng(0).normal(0, 0.4, len(x))
    return x, Linear(np.polynomial.legendre.legvander(x, degree), y, 0.4, 3.0)
