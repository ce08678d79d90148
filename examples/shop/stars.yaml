# Orders with two features and a quantity.
nodes:
  - {type: item, file: items.csv, ignore: [label, price, gift, seasonal, fragile]}
edges:
  - {type: ordered, from: user, to: item, file: orders.csv, undirected: true,
     features: [days, parcel], values: stars}
