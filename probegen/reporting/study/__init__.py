"""The figures and tables of the published study, for any result that has their conditions."""
