# Orders with two features and a class.
nodes:
  - {type: item, file: items.csv, features: [size, colour], ignore: label}
edges:
  - {type: ordered, from: user, to: item, file: orders.csv, undirected: true,
     features: [days, parcel], columns: {label: returned}}
