# The stars that an order is given.
dataset: shop/stars.yaml
task: edge_regression
