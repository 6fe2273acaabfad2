# A second mix, on which nothing was tuned.
tasks:
  - {name: chain_sum, levels: [0, 4]}
  - name: basic_arithmetic
    config: {allow_parentheses: false, allow_negation: false}
    levels:
      - {min_terms: 2, max_terms: 2, min_digits: 1, max_digits: 2}
      - {min_terms: 2, max_terms: 2, min_digits: 3, max_digits: 3}
      - {min_terms: 3, max_terms: 3, min_digits: 2, max_digits: 3}
      - {min_terms: 4, max_terms: 4, min_digits: 3, max_digits: 3}
      - {min_terms: 5, max_terms: 5, min_digits: 3, max_digits: 4}
  - name: decimal_chain_sum
    levels:
      - {min_terms: 2, max_terms: 2, min_digits: 1, max_digits: 1, min_decimal_places: 1, max_decimal_places: 1}
      - {min_terms: 2, max_terms: 2, min_digits: 2, max_digits: 2, min_decimal_places: 1, max_decimal_places: 1}
      - {min_terms: 2, max_terms: 2, min_digits: 3, max_digits: 3, min_decimal_places: 2, max_decimal_places: 2}
      - {min_terms: 3, max_terms: 3, min_digits: 2, max_digits: 3, min_decimal_places: 2, max_decimal_places: 2}
      - {min_terms: 4, max_terms: 4, min_digits: 3, max_digits: 3, min_decimal_places: 2, max_decimal_places: 3}
  - name: simple_equations
    levels:
      - {min_terms: 2, max_terms: 2, min_value: 1, max_value: 9}
      - {min_terms: 2, max_terms: 2, min_value: 5, max_value: 30}
      - {min_terms: 3, max_terms: 3, min_value: 5, max_value: 50}
      - {min_terms: 4, max_terms: 4, min_value: 10, max_value: 100}
      - {min_terms: 5, max_terms: 5, min_value: 50, max_value: 1000}
