// llm/int8_scaled_gemm with both factors converted to f16.
gpu.module @int8_scaled_gemm [#xevm.target<chip = "bmg">] {
  gpu.func @int8_scaled_gemm(%A: memref<256x256xi8>, %B: memref<256x256xi8>, %Sa: memref<256xf32>, %Sb: memref<256xf32>, %C: memref<256x256xf16>) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>, intel_reqd_sub_group_size = 16 : i32} {
    %c0 = arith.constant 0 : index
    %c64 = arith.constant 64 : index
    %c128 = arith.constant 128 : index
    %c256 = arith.constant 256 : index
    %bx = gpu.block_id x
    %m = arith.muli %bx, %c128 : index
    %by = gpu.block_id y
    %n = arith.muli %by, %c128 : index
    %zero = arith.constant dense<0.0> : vector<128x128xf32>
    %sum = scf.for %k = %c0 to %c256 step %c64 iter_args(%acc = %zero) -> (vector<128x128xf32>) {
      %ta = xegpu.create_nd_tdesc %A : memref<256x256xi8> -> !xegpu.tensor_desc<128x64xi8>
      %a = xegpu.load_nd %ta[%m, %k] : !xegpu.tensor_desc<128x64xi8> -> vector<128x64xi8>
      %tb = xegpu.create_nd_tdesc %B : memref<256x256xi8> -> !xegpu.tensor_desc<64x128xi8>
      %b = xegpu.load_nd %tb[%k, %n] : !xegpu.tensor_desc<64x128xi8> -> vector<64x128xi8>
      %a16 = arith.sitofp %a : vector<128x64xi8> to vector<128x64xf16>
      %b16 = arith.sitofp %b : vector<64x128xi8> to vector<64x128xf16>
      %next = xegpu.dpas %a16, %b16, %acc : vector<128x64xf16>, vector<64x128xf16>, vector<128x128xf32> -> vector<128x128xf32>
      scf.yield %next : vector<128x128xf32>
    }
    %tsa = xegpu.create_nd_tdesc %Sa : memref<256xf32> -> !xegpu.tensor_desc<128xf32>
    %sa = xegpu.load_nd %tsa[%m] : !xegpu.tensor_desc<128xf32> -> vector<128xf32>
    %tsb = xegpu.create_nd_tdesc %Sb : memref<256xf32> -> !xegpu.tensor_desc<128xf32>
    %sb = xegpu.load_nd %tsb[%n] : !xegpu.tensor_desc<128xf32> -> vector<128xf32>
    %sas_col = vector.shape_cast %sa : vector<128xf32> to vector<128x1xf32>
    %sas = vector.broadcast %sas_col : vector<128x1xf32> to vector<128x128xf32>
    %sbs = vector.broadcast %sb : vector<128xf32> to vector<128x128xf32>
    %fa = arith.mulf %sum, %sas : vector<128x128xf32>
    %fab = arith.mulf %fa, %sbs : vector<128x128xf32>
    %c = arith.truncf %fab : vector<128x128xf32> to vector<128x128xf16>
    %tc = xegpu.create_nd_tdesc %C : memref<256x256xf16> -> !xegpu.tensor_desc<128x128xf16>
    xegpu.store_nd %c, %tc[%m, %n] : vector<128x128xf16>, !xegpu.tensor_desc<128x128xf16>
    gpu.return
  }
}
