// RUN: triton-opt --split-input-file --verify-diagnostics %s

tt.func public @advance(%block: !tt.ptr<tensor<8x8xf32>>, %step: i32) {
  // expected-error @+1 {{needs 2 offsets of type i32}}
  %moved = tt.advance %block, [%step] : <tensor<8x8xf32>>
  tt.return
}

// -----

tt.func public @store(%d: !tt.tensordesc<tensor<32xf32>>, %at: i32, %x: tensor<16xf32>) {
  // expected-error @+1 {{must move tensor<32xf32>}}
  tt.descriptor_store %d[%at], %x : !tt.tensordesc<tensor<32xf32>>, tensor<16xf32>
  tt.return
}

// -----

tt.func public @dot(%a: tensor<16x16xi8>, %c: tensor<16x16xf32>) {
  // expected-error @+1 {{needs only integers, or only floats}}
  %d = tt.dot %a, %a, %c : tensor<16x16xi8> * tensor<16x16xi8> -> tensor<16x16xf32>
  tt.return
}

// -----

tt.func public @slice(%x: tensor<64xf32>) {
  %c48 = arith.constant 48 : i32
  // expected-error @+1 {{reaches outside its tensor}}
  %y = tt.extract_slice %x[%c48] {strides = array<i32: 1>} : tensor<64xf32> -> tensor<32xf32>
  tt.return
}
