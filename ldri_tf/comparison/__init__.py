"""The paper's experiment: methods by backbones by seeds, on one prepared data set."""
