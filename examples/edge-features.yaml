# Whether an item is fragile. Only the state of its orders' parcels tells.
dataset: shop/fragile.yaml
