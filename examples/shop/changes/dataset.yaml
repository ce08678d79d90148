# A day in the shop: one item goes, and old and new users buy others.
nodes:
  - {type: item, file: sold-out.csv, remove: true}
edges:
  - {type: bought, file: bought.csv}
