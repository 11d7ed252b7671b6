;; A faulty plugin: it passes over a message that has come back, and has a timer offer it again at once.
(module
  (@custom "sluice.manifest" "{\"abi\": 1, \"name\": \"ditherer\", \"hooks\": [\"deliver\", \"timer\"]}")
  (import "sluice" "number" (func $number (param i32) (result i64)))
  (import "sluice" "decide" (func $decide (param i32 i64)))
  (import "sluice" "timer_set" (func $timer_set (param i32 i32 i64)))
  (import "sluice" "queue_reoffer" (func $queue_reoffer))
  (memory (export "memory") 1)
  (data (i32.const 0) "again")
  (func (export "sluice_configure") (param i32))
  (func (export "sluice_forget") (param i32))
  (func (export "sluice_on_deliver") (param i32)
    (if (i64.gt_s (call $number (i32.const 3)) (i64.const 0))
      (then
        (call $timer_set (i32.const 0) (i32.const 5) (call $number (i32.const 0)))
        (call $decide (i32.const 7) (i64.const 0)))))
  (func (export "sluice_on_timer") (param i32) (call $queue_reoffer)))
