// C = A * B, f16 into f32, one 256x256 tile per workgroup of 32 subgroups.
gpu.module @gemm [#xevm.target<chip = "bmg">] {
  gpu.func @gemm(%A: memref<1024x1024xf16>, %B: memref<1024x1024xf16>, %C: memref<1024x1024xf32>) kernel
      attributes {known_block_size = array<i32: 512, 1, 1>} {
    %c0 = arith.constant 0 : index
    %c32 = arith.constant 32 : index
    %c256 = arith.constant 256 : index
    %c1024 = arith.constant 1024 : index
    %bx = gpu.block_id x
    %m = arith.muli %bx, %c256 : index
    %by = gpu.block_id y
    %n = arith.muli %by, %c256 : index
    %ta = xegpu.create_nd_tdesc %A : memref<1024x1024xf16> -> !xegpu.tensor_desc<256x32xf16>
    %tb = xegpu.create_nd_tdesc %B : memref<1024x1024xf16> -> !xegpu.tensor_desc<32x256xf16>
    %zero = arith.constant dense<0.0> : vector<256x256xf32>
    %sum = scf.for %k = %c0 to %c1024 step %c32 iter_args(%acc = %zero) -> (vector<256x256xf32>) {
      %a = xegpu.load_nd %ta[%m, %k] : !xegpu.tensor_desc<256x32xf16> -> vector<256x32xf16>
      %b = xegpu.load_nd %tb[%k, %n] : !xegpu.tensor_desc<32x256xf16> -> vector<32x256xf16>
      %next = xegpu.dpas %a, %b, %acc : vector<256x32xf16>, vector<32x256xf16>, vector<256x256xf32> -> vector<256x256xf32>
      scf.yield %next : vector<256x256xf32>
    }
    %tc = xegpu.create_nd_tdesc %C : memref<1024x1024xf32> -> !xegpu.tensor_desc<256x256xf32>
    xegpu.store_nd %sum, %tc[%m, %n] : vector<256x256xf32>, !xegpu.tensor_desc<256x256xf32>
    gpu.return
  }
}
