# The build generates the tables. 'cleave init' finds the same keys and times in them.
nodes:
  - {type: customer, file: customers.csv, columns: {id: customer_id, time: joined}}
  - {type: product, file: products.csv, columns: {id: product_id}}
  - type: order
    file: orders.csv
    columns: {id: order_id, time: date}
    references: {customer_id: customer, product_id: product}
targets: {type: customer, file: targets.csv, columns: {id: customer_id, time: date}}
