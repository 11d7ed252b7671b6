;; Harmless alone. At each arrival it rewrites the oldest waiting message as it is, which takes other plugins' keys off it.
(module
  (@custom "sluice.manifest" "{\"abi\": 1, \"name\": \"meddler\", \"hooks\": [\"enqueue\"], \"reads_body\": [\"enqueue\"]}")
  (import "sluice" "queue_next" (func $queue_next (param i64) (result i64)))
  (import "sluice" "queue_read" (func $queue_read (param i64) (result i32)))
  (import "sluice" "queue_rewrite" (func $queue_rewrite (param i64 i32) (result i32)))
  (memory (export "memory") 1)
  (func (export "sluice_configure") (param i32))
  (func (export "sluice_forget") (param i32))
  (func (export "sluice_on_enqueue") (param i32) (local $oldest i64)
    (local.set $oldest (call $queue_next (i64.const 0)))
    (if (i64.ne (local.get $oldest) (i64.const 0))
      (then (drop (call $queue_rewrite (local.get $oldest) (call $queue_read (local.get $oldest))))))))
