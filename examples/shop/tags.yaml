# The shop, with two labels for each item.
nodes:
  - {type: item, file: items.csv, features: [size, colour], values: [gift, seasonal]}
edges:
  - {type: bought, from: user, to: item, file: bought.csv, undirected: true}
  - {type: made, from: brand, to: item, file: made.csv, undirected: true}
