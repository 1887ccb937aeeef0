"""The model of Hao et al. (2020). forward.py and heads.py have its equations."""
