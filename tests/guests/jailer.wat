;; A faulty plugin: it holds a message that is requeued until a release, and never releases one.
(module
  (@custom "sluice.manifest" "{\"abi\": 1, \"name\": \"jailer\", \"hooks\": [\"settle\"], \"config\": {\"invariants\": []}}")
  (import "sluice" "decide" (func $decide (param i32 i64)))
  (memory (export "memory") 1)
  (func (export "sluice_configure") (param i32))
  (func (export "sluice_forget") (param i32))
  (func (export "sluice_on_settle") (param i32) (call $decide (i32.const 3) (i64.const 0x7fffffffffffffff))))
