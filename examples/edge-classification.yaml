# Whether an order is returned, from the user, the item and the order's own columns.
dataset: shop/returns.yaml
task: edge_classification
