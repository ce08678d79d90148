# Will this customer order in the next 30 days? Each answer is from what was known on its date.
dataset: retail
