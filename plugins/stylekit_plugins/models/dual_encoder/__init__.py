"""The model of Hao et al. (2020). Start at model.py."""
