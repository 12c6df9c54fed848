"""What all estimators share: base classes and the checks on parameters, input and state."""
