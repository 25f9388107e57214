// Every line is written as the printer writes it: test_text.py checks that, and that Triton reads it too.
// RUN: triton-opt %s | triton-opt | filecheck %s
// CHECK: tt.func public @memory
// CHECK: tt.func private @"odd name"
module attributes {tt.note = "a\22b\0A"} {
  tt.func public @memory(%p: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %q: !tt.ptr<i32>, %n: i32, %stride: i64) attributes {noinline = false} {
    %range = tt.make_range {end = 16 : i32, start = 0 : i32} : tensor<16xi32>
    %limit = tt.splat %n : i32 -> tensor<16xi32>
    %offsets = arith.addi %range, %limit {tt.contiguity = dense<16> : tensor<1xi32>} : tensor<16xi32>
    %mask = arith.cmpi slt, %range, %limit : tensor<16xi32>
    %base = tt.splat %p : !tt.ptr<f32> -> tensor<16x!tt.ptr<f32>>
    %ptrs = tt.addptr %base, %offsets : tensor<16x!tt.ptr<f32>>, tensor<16xi32>
    %low = arith.constant dense<0xFF800000> : tensor<16xf32>
    %x = tt.load %ptrs, %mask, %low cacheModifier = cg evictionPolicy = evict_last {isVolatile = true} : tensor<16x!tt.ptr<f32>>
    tt.store %ptrs, %x, %mask cacheModifier = cs : tensor<16x!tt.ptr<f32>>
    %0 = tt.atomic_rmw fadd, relaxed, cta, %ptrs, %x, %mask : (tensor<16x!tt.ptr<f32>>, tensor<16xf32>, tensor<16xi1>) -> tensor<16xf32>
    %1 = tt.atomic_cas acq_rel, gpu, %q, %n, %n : (!tt.ptr<i32>, i32, i32) -> i32
    %block = tt.make_tensor_ptr %p, [%stride], [%stride], [%n] {order = array<i32: 0>} : <tensor<16xf32>>
    %moved = tt.advance %block, [%n] : <tensor<16xf32>>
    %2 = tt.load %moved {boundaryCheck = array<i32: 0>, padding = 2 : i32} : !tt.ptr<tensor<16xf32>>
    %desc = tt.make_tensor_descriptor %q, [%n, %n], [%stride, %stride] : <i32>, <tensor<1x16xsi32>>
    %row = tt.descriptor_load %desc[%n, %n] : !tt.tensordesc<tensor<1x16xsi32>> -> tensor<1x16xi32>
    tt.descriptor_store %desc[%n, %n], %row : !tt.tensordesc<tensor<1x16xsi32>>, tensor<1x16xi32>
    tt.descriptor_reduce max, %desc[%n, %n], %row : !tt.tensordesc<tensor<1x16xsi32>>, tensor<1x16xi32>
    %rows = tt.descriptor_gather %desc[%range, %n] : (!tt.tensordesc<tensor<1x16xsi32>>, tensor<16xi32>, i32) -> tensor<16x16xi32>
    tt.descriptor_scatter %desc[%range, %n], %rows : !tt.tensordesc<tensor<1x16xsi32>>, tensor<16xi32>, i32, tensor<16x16xi32>
    %address = tt.ptr_to_int %p : !tt.ptr<f32> -> i64
    %3 = tt.int_to_ptr %address : i64 -> !tt.ptr<f16>
    %4 = tt.get_program_id y : i32
    %5 = tt.get_num_programs z : i32
    tt.print "x: " {hex = false, isSigned = array<i32: 0, 1>} : %x, %n : tensor<16xf32>, i32
    tt.assert %mask, "in range" : tensor<16xi1>
    gpu.barrier
    tt.return
  }
  tt.func private @compute(%x: tensor<32xf32>, %i: tensor<32xi32>, %m: tensor<32x32xf32>, %scale: tensor<32x1xi8>) -> tensor<32xf32> attributes {noinline = true} {
    %third = arith.constant dense<3.3333334e-01> : tensor<32xf32>
    %less = arith.cmpf olt, %x, %third : tensor<32xf32>
    %0 = arith.select %less, %x, %third : tensor<32xi1>, tensor<32xf32>
    %1 = math.fma %x, %x, %0 : tensor<32xf32>
    %2 = tt.clampf %x, %0, %1, propagateNan = all : tensor<32xf32>
    %3 = arith.sitofp %i : tensor<32xi32> to tensor<32xf32>
    %4 = tt.extern_elementwise %x {libname = "", libpath = "", pure = true, symbol = "__nv_tanhf"} : (tensor<32xf32>) -> tensor<32xf32>
    %5 = tt.elementwise_inline_asm "mov.b32 $0, $1;" {constraints = "=r,r", packed_element = 1 : i32, pure = true} %x : tensor<32xf32> -> tensor<32xf32>
    %6 = tt.histogram %i, %less : tensor<32xi32> -> tensor<8xi32>
    %7 = tt.gather %x[%i] {axis = 0 : i32} : (tensor<32xf32>, tensor<32xi32>) -> tensor<32xf32>
    %pair = tt.join %x, %7 : tensor<32xf32> -> tensor<32x2xf32>
    %8:2 = tt.split %pair : tensor<32x2xf32> -> tensor<32xf32>
    %column = tt.expand_dims %8#1 {axis = 1 : i32} : tensor<32xf32> -> tensor<32x1xf32>
    %9 = tt.broadcast %column : tensor<32x1xf32> -> tensor<32x32xf32>
    %10 = tt.trans %9 {order = array<i32: 1, 0>} : tensor<32x32xf32> -> tensor<32x32xf32>
    %11 = tt.reshape %m allow_reorder : tensor<32x32xf32> -> tensor<1024xf32>
    %12 = tt.dot %m, %10, %m, inputPrecision = tf32 : tensor<32x32xf32> * tensor<32x32xf32> -> tensor<32x32xf32>
    %small = tt.fp_to_fp %m, rounding = rtne : tensor<32x32xf32> -> tensor<32x32xf8E5M2>
    %13 = tt.dot_scaled %small scale %scale, %small, %m lhs = e5m2 rhs = e5m2 {fastMath = false} : tensor<32x32xf8E5M2>, tensor<32x1xi8> * tensor<32x32xf8E5M2> -> tensor<32x32xf32>
    %sums = "tt.reduce"(%13) <{axis = 1 : i32}> ({
    ^bb0(%a: f32, %b: f32):
      %14 = arith.addf %a, %b : f32
      tt.reduce.return %14 : f32
    }) : (tensor<32x32xf32>) -> tensor<32xf32>
    %15 = "tt.scan"(%sums) <{axis = 0 : i32, reverse = true}> ({
    ^bb0(%c: f32, %d: f32):
      tt.scan.return %d : f32
    }) : (tensor<32xf32>) -> tensor<32xf32>
    tt.return %15 : tensor<32xf32>
  }
  tt.func private @"odd name"(%n: i32, %flag: i1) -> (i32, i1) attributes {noinline = false} {
    %one = arith.constant 1 : i32
    %true = arith.constant true
    llvm.intr.assume %flag : i1
    %total = scf.for %i = %one to %n step %one iter_args(%sum = %one) -> (i32) : i32 {
      %next = scf.if %flag -> (i32) {
        scf.yield %i : i32
      } else {
        %0 = ub.poison : i32
        scf.yield %0 : i32
      }
      scf.yield %next : i32
    } {tt.flatten, tt.num_stages = 3 : i32}
    scf.for unsigned %j = %one to %n step %one : i32 {
      scf.if %true {
        %1:2 = tt.call @"odd name"(%j, %flag) : (i32, i1) -> (i32, i1)
      }
    }
    %last = scf.while (%k = %total) : (i32) -> i32 {
      scf.condition(%flag) %k : i32
    } do {
    ^bb0(%again: i32):
      scf.yield %again : i32
    }
    tt.return %last, %true : i32, i1
  }
}
