// RUN: triton-opt --amd-choose-instructions=arch=gfx1100 --amd-stage-computed-operands %s | filecheck %s

// Both halves of a wave, and two of the four waves, need each element of the right operand.
// CHECK: %[[BUFFER:.*]] = ttg.local_alloc src %scaled
// CHECK: %[[READ:.*]] = ttg.local_load %[[BUFFER]]
// CHECK: ttg.mma %a, %[[READ]], %c
module attributes {"ttg.num-warps" = 4 : i32, "ttg.threads-per-warp" = 32 : i32} {
  tt.func @square(%a: tensor<64x64xf16>, %c: tensor<64x64xf32>) -> tensor<64x64xf32> {
    %scaled = arith.mulf %a, %a : tensor<64x64xf16>
    %d = tt.dot %a, %scaled, %c : tensor<64x64xf16> * tensor<64x64xf16> -> tensor<64x64xf32>
    tt.return %d : tensor<64x64xf32>
  }
}
