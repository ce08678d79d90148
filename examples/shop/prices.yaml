# The shop, with a quantity as each item's label.
nodes:
  - {type: item, file: items.csv, features: [size, colour], values: price}
edges:
  - {type: bought, from: user, to: item, file: bought.csv, undirected: true}
  - {type: made, from: brand, to: item, file: made.csv, undirected: true}
