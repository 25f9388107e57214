// RUN: triton-opt --simplify --join-neighbours --annotate-accesses %s | filecheck %s

// The pairs of %y may start at an odd element, so its stores stay apart.
// CHECK: tt.load {{.*}}vector_widths = [1, 2]
// CHECK: tt.split
// CHECK-NOT: tt.load
// CHECK-COUNT-2: tt.store
tt.func @swap(%x: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %y: !tt.ptr<f32>) {
  %range = tt.make_range {start = 0 : i32, end = 256 : i32} : tensor<256xi32>
  %one = arith.constant dense<1> : tensor<256xi32>
  %two = arith.constant dense<2> : tensor<256xi32>
  %i = arith.muli %range, %two : tensor<256xi32>
  %xs = tt.splat %x : !tt.ptr<f32> -> tensor<256x!tt.ptr<f32>>
  %ys = tt.splat %y : !tt.ptr<f32> -> tensor<256x!tt.ptr<f32>>
  %p = tt.addptr %xs, %i : tensor<256x!tt.ptr<f32>>, tensor<256xi32>
  %p1 = tt.addptr %p, %one : tensor<256x!tt.ptr<f32>>, tensor<256xi32>
  %q = tt.addptr %ys, %i : tensor<256x!tt.ptr<f32>>, tensor<256xi32>
  %q1 = tt.addptr %q, %one : tensor<256x!tt.ptr<f32>>, tensor<256xi32>
  %even = tt.load %p : tensor<256x!tt.ptr<f32>>
  %odd = tt.load %p1 : tensor<256x!tt.ptr<f32>>
  tt.store %q, %odd : tensor<256x!tt.ptr<f32>>
  tt.store %q1, %even : tensor<256x!tt.ptr<f32>>
  tt.return
}
