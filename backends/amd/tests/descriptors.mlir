// RUN: triton-opt --amd-assume-whole-vectors %s | filecheck %s

// CHECK: @view(%base: !tt.ptr<f16>, %rows: i32, %columns: i32 {tt.divisibility = 8 : i32}, %stride: i64)
tt.func @view(%base: !tt.ptr<f16>, %rows: i32, %columns: i32, %stride: i64) {
  %one = arith.constant 1 : i64
  %d = tt.make_tensor_descriptor %base, [%rows, %columns], [%stride, %one] : <f16>, <tensor<16x64xf16>>
  tt.return
}
