# The build generates the tables. Users and brands have no file, and so no features.
nodes:
  - {type: item, file: items.csv, features: [size, colour]}
edges:
  - {type: bought, from: user, to: item, file: bought.csv, undirected: true}
  - {type: made, from: brand, to: item, file: made.csv, undirected: true}
