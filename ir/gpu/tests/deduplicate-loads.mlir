// RUN: triton-opt --deduplicate-loads %s | filecheck %s

// CHECK-LABEL: @packed
// CHECK: tt.make_range {{.*}} tensor<8xi32>
// CHECK: tt.load {{.*}} : tensor<8x!tt.ptr<i32>>
// CHECK: tt.broadcast {{.*}} : tensor<8x1xi32> -> tensor<8x8xi32>
// CHECK: tt.reshape {{.*}} : tensor<8x8xi32> -> tensor<64xi32>
tt.func @packed(%words: !tt.ptr<i32>) -> tensor<64xi32> {
  %i = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
  %eight = arith.constant dense<8> : tensor<64xi32>
  %word = arith.divsi %i, %eight : tensor<64xi32>
  %base = tt.splat %words : !tt.ptr<i32> -> tensor<64x!tt.ptr<i32>>
  %p = tt.addptr %base, %word : tensor<64x!tt.ptr<i32>>, tensor<64xi32>
  %x = tt.load %p : tensor<64x!tt.ptr<i32>>
  tt.return %x : tensor<64xi32>
}

// A mask that may change within a run keeps the load as it is.
// CHECK-LABEL: @masked
// CHECK: tt.load %p, %inside : tensor<64x!tt.ptr<i32>>
tt.func @masked(%words: !tt.ptr<i32>, %n: i32) -> tensor<64xi32> {
  %i = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
  %eight = arith.constant dense<8> : tensor<64xi32>
  %word = arith.divsi %i, %eight : tensor<64xi32>
  %base = tt.splat %words : !tt.ptr<i32> -> tensor<64x!tt.ptr<i32>>
  %p = tt.addptr %base, %word : tensor<64x!tt.ptr<i32>>, tensor<64xi32>
  %limit = tt.splat %n : i32 -> tensor<64xi32>
  %inside = arith.cmpi slt, %i, %limit : tensor<64xi32>
  %x = tt.load %p, %inside : tensor<64x!tt.ptr<i32>>
  tt.return %x : tensor<64xi32>
}

// CHECK-LABEL: @one_token
// CHECK: tt.load {{.*}} : tensor<1x32x!tt.ptr<f16>>
// CHECK: tt.load %weights
tt.func @one_token(%token: !tt.ptr<f16>, %weights: tensor<32x16x!tt.ptr<f16>>, %c: tensor<16x16xf32>) -> tensor<16x16xf32> {
  %i = tt.make_range {start = 0 : i32, end = 32 : i32} : tensor<32xi32>
  %inner = tt.expand_dims %i {axis = 0 : i32} : tensor<32xi32> -> tensor<1x32xi32>
  %base = tt.splat %token : !tt.ptr<f16> -> tensor<1x32x!tt.ptr<f16>>
  %row = tt.addptr %base, %inner : tensor<1x32x!tt.ptr<f16>>, tensor<1x32xi32>
  %rows = tt.broadcast %row : tensor<1x32x!tt.ptr<f16>> -> tensor<16x32x!tt.ptr<f16>>
  %a = tt.load %rows : tensor<16x32x!tt.ptr<f16>>
  %b = tt.load %weights : tensor<32x16x!tt.ptr<f16>>
  %d = tt.dot %a, %b, %c : tensor<16x32xf16> * tensor<32x16xf16> -> tensor<16x16xf32>
  tt.return %d : tensor<16x16xf32>
}
