# Orders with two features and a class.
nodes:
  - {type: item, file: items.csv, ignore: [label, price, gift, seasonal, fragile]}
edges:
  - {type: ordered, from: user, to: item, file: orders.csv, undirected: true,
     features: [days, parcel], columns: {label: returned}}
