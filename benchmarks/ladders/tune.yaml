# Twenty (task, level) pairs, most of them beyond a 135M model.
tasks:
  - name: chain_sum
    label: two_terms
    config: {min_terms: 2, max_terms: 2}
    levels:
      - {min_digits: 2, max_digits: 2}
      - {min_digits: 3, max_digits: 3}
      - {min_digits: 4, max_digits: 4}
      - {min_digits: 6, max_digits: 6}
      - {min_digits: 8, max_digits: 8}
  - name: chain_sum
    label: many_terms
    config: {min_digits: 1, max_digits: 2}
    levels:
      - {min_terms: 3, max_terms: 3}
      - {min_terms: 4, max_terms: 4}
      - {min_terms: 5, max_terms: 5}
      - {min_terms: 6, max_terms: 6}
      - {min_terms: 7, max_terms: 7}
  - name: products
    config: {min_terms: 2, max_terms: 2}
    levels:
      - {min_digits: 1, max_digits: 2}
      - {min_digits: 2, max_digits: 2}
      - {min_digits: 3, max_digits: 3}
      - {min_digits: 4, max_digits: 4}
      - {min_digits: 5, max_digits: 5}
  - name: gcd
    levels:
      - {min_value: 2, max_value: 60}
      - {min_value: 60, max_value: 300}
      - {min_value: 300, max_value: 2000}
      - {min_value: 2000, max_value: 20000}
      - {min_value: 20000, max_value: 200000}
