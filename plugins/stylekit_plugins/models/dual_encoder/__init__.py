"""The model of Hao et al. (2020). paper.py has its equations, and model.py our additions."""
