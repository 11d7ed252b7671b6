;; A faulty plugin: it promises at most one unacked message for each routing key, and does nothing about it.
(module
  (@custom "sluice.manifest" "{\"abi\": 1, \"name\": \"boaster\", \"hooks\": [\"deliver\"], \"config\": {\"invariants\": "
    "[{\"rule\": \"max_unacked\", \"key\": \"routing_key\", \"limit\": 1}]}}")
  (memory (export "memory") 1)
  (func (export "sluice_configure") (param i32))
  (func (export "sluice_forget") (param i32))
  (func (export "sluice_on_deliver") (param i32)))
