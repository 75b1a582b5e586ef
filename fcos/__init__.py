"""FCOS (Tian, Shen, Chen and He, 2019) in PyTorch."""
