// RUN: triton-opt --simplify="target=cuda:80" --annotate-accesses --select-dots --assign-layouts --hoist-loads %s | filecheck %s

// CHECK-LABEL: @epilogue
// CHECK: %bias = tt.load
// CHECK: ttg.mma
tt.func @epilogue(%x: !tt.ptr<f16>, %y: !tt.ptr<f32>) {
  %zero = arith.constant dense<0.0> : tensor<32x32xf32>
  %p = tt.splat %x : !tt.ptr<f16> -> tensor<32x32x!tt.ptr<f16>>
  %q = tt.splat %y : !tt.ptr<f32> -> tensor<32x32x!tt.ptr<f32>>
  %a = tt.load %p : tensor<32x32x!tt.ptr<f16>>
  %product = tt.dot %a, %a, %zero : tensor<32x32xf16> * tensor<32x32xf16> -> tensor<32x32xf32>
  %bias = tt.load %y : !tt.ptr<f32>
  %biases = tt.splat %bias : f32 -> tensor<32x32xf32>
  %scaled = arith.mulf %product, %biases : tensor<32x32xf32>
  tt.store %q, %scaled : tensor<32x32x!tt.ptr<f32>>
  tt.return
}
