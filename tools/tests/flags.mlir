// RUN: triton-opt --cse --dce %s | filecheck %s
// RUN: triton-opt --pass-pipeline='builtin.module(tt.func(cse), dce)' < %s | filecheck %s
// RUN: triton-opt -cse -dce %s -o %t && filecheck %s < %t
// RUN: triton-opt --cse --dce --mlir-print-ir-before=dce --print-ir-after-all %s 2>&1 | filecheck %s --check-prefix=DUMP
// RUN: triton-opt --cse --timing %s 2>&1 | filecheck %s --check-prefix=TIME

// CHECK: %a = arith.addi %x, %x
// CHECK-NEXT: tt.return %a, %a

// DUMP: IR Dump After cse
// DUMP: IR Dump Before dce
// DUMP: IR Dump After dce

// TIME: ms {{.*}} parse
// TIME: ms {{.*}} cse
// TIME: ms {{.*}} Total
tt.func @twice(%x: i32) -> (i32, i32) {
  %a = arith.addi %x, %x : i32
  %b = arith.addi %x, %x : i32
  %unused = arith.muli %a, %b : i32
  tt.return %a, %b : i32, i32
}
