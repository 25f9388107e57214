// RUN: triton-opt --cse %s | filecheck %s

// CHECK-LABEL: @kernel
// CHECK: %negative = arith.constant -0.0
// CHECK: %a = tt.load %p
// CHECK-NEXT: %sum = arith.addf %a, %zero
// CHECK-NEXT: tt.store %q, %sum
// CHECK-NEXT: %after = tt.load %p
// CHECK-NEXT: tt.return %sum, %after, %negative
tt.func public @kernel(%p: !tt.ptr<f32>, %q: !tt.ptr<f32>) -> (f32, f32, f32) {
  %zero = arith.constant 0.0 : f32
  %negative = arith.constant -0.0 : f32
  %a = tt.load %p : !tt.ptr<f32>
  %b = tt.load %p : !tt.ptr<f32>
  %sum = arith.addf %a, %zero : f32
  %swapped = arith.addf %zero, %b : f32
  tt.store %q, %sum : !tt.ptr<f32>
  %after = tt.load %p : !tt.ptr<f32>
  tt.return %swapped, %after, %negative : f32, f32, f32
}
