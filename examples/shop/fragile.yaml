# Orders with two features, and a label for each item.
nodes:
  - {type: item, file: items.csv, features: [size, colour], columns: {label: fragile}}
edges:
  - {type: ordered, from: user, to: item, file: orders.csv, undirected: true,
     features: [days, parcel]}
