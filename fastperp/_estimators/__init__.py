"""The estimators, with one package each, and the infrastructure that they share."""
