"""Finding the posterior: SMC, NUTS, and the search for modes."""
