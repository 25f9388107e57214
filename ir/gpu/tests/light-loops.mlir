// RUN: triton-opt --simplify --unroll-light-loops --annotate-accesses --select-dots --assign-layouts --hoist-loads %s | filecheck %s

// Every tile is whole, so the mask goes. Four loads start before the first store.
// CHECK-LABEL: @copy
// CHECK-NOT: arith.cmpi
// CHECK: scf.for {{.*}} step %c2048
// CHECK-NOT: tt.store
// CHECK-COUNT-4: tt.load
// CHECK-COUNT-4: tt.store
// CHECK-NOT: scf.for
tt.func @copy(%x: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %y: !tt.ptr<f32> {tt.divisibility = 16 : i32}) {
  %zero = arith.constant 0 : i32
  %size = arith.constant 512 : i32
  %end = arith.constant 8192 : i32
  %ends = arith.constant dense<8192> : tensor<512xi32>
  %range = tt.make_range {start = 0 : i32, end = 512 : i32} : tensor<512xi32>
  %xs = tt.splat %x : !tt.ptr<f32> -> tensor<512x!tt.ptr<f32>>
  %ys = tt.splat %y : !tt.ptr<f32> -> tensor<512x!tt.ptr<f32>>
  scf.for %k = %zero to %end step %size : i32 {
    %ks = tt.splat %k : i32 -> tensor<512xi32>
    %i = arith.addi %ks, %range : tensor<512xi32>
    %inside = arith.cmpi slt, %i, %ends : tensor<512xi32>
    %p = tt.addptr %xs, %i : tensor<512x!tt.ptr<f32>>, tensor<512xi32>
    %q = tt.addptr %ys, %i : tensor<512x!tt.ptr<f32>>, tensor<512xi32>
    %v = tt.load %p, %inside : tensor<512x!tt.ptr<f32>>
    tt.store %q, %v, %inside : tensor<512x!tt.ptr<f32>>
  }
  tt.return
}

// The last tile lacks an element, and no load may pass a store.
// CHECK-LABEL: @in_place
// CHECK: scf.for {{.*}} step %size
// CHECK: arith.cmpi slt
// CHECK: tt.load
// CHECK-NOT: tt.load
tt.func @in_place(%x: !tt.ptr<f32> {tt.divisibility = 16 : i32}) {
  %zero = arith.constant 0 : i32
  %size = arith.constant 512 : i32
  %end = arith.constant 8191 : i32
  %ends = arith.constant dense<8191> : tensor<512xi32>
  %range = tt.make_range {start = 0 : i32, end = 512 : i32} : tensor<512xi32>
  %xs = tt.splat %x : !tt.ptr<f32> -> tensor<512x!tt.ptr<f32>>
  scf.for %k = %zero to %end step %size : i32 {
    %ks = tt.splat %k : i32 -> tensor<512xi32>
    %i = arith.addi %ks, %range : tensor<512xi32>
    %inside = arith.cmpi slt, %i, %ends : tensor<512xi32>
    %p = tt.addptr %xs, %i : tensor<512x!tt.ptr<f32>>, tensor<512xi32>
    %v = tt.load %p, %inside : tensor<512x!tt.ptr<f32>>
    %w = arith.negf %v : tensor<512xf32>
    tt.store %p, %w, %inside : tensor<512x!tt.ptr<f32>>
  }
  tt.return
}

// The count is the same in every element, so a thread needs one reciprocal.
// CHECK-LABEL: @running_count
// CHECK: arith.divf {{.*}}#SharedDivisor<dims = [0]>
tt.func @running_count(%n: i32, %y: !tt.ptr<f32>) {
  %i = tt.make_range {start = 0 : i32, end = 512 : i32} : tensor<512xi32>
  %x = arith.sitofp %i : tensor<512xi32> to tensor<512xf32>
  %zero = arith.constant 0 : i32
  %step = arith.constant 1 : i32
  %one = arith.constant dense<1.0> : tensor<512xf32>
  %last:2 = scf.for %k = %zero to %n step %step iter_args(%mean = %x, %count = %one) -> (tensor<512xf32>, tensor<512xf32>) : i32 {
    %more = arith.addf %count, %one : tensor<512xf32>
    %part = arith.divf %mean, %more : tensor<512xf32>
    scf.yield %part, %more : tensor<512xf32>, tensor<512xf32>
  }
  %ys = tt.splat %y : !tt.ptr<f32> -> tensor<512x!tt.ptr<f32>>
  %q = tt.addptr %ys, %i : tensor<512x!tt.ptr<f32>>, tensor<512xi32>
  tt.store %q, %last#0 : tensor<512x!tt.ptr<f32>>
  tt.return
}
