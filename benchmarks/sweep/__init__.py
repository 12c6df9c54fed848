"""Every estimator beside scikit-learn, on inputs to which nothing was tuned."""
