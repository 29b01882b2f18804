// Flash attention forward (online softmax, unscaled), head size 64, 512 keys.
// The running max and sum are carried at full tile width: LLVM 22 cannot carry
// a reduced row vector through scf.for at workgroup level.
gpu.module @attention [#xevm.target<chip = "bmg">] {
  gpu.func @attention(%Q: memref<512x64xf16>, %K: memref<512x64xf16>, %V: memref<512x64xf16>, %O: memref<512x64xf16>) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>} {
    %c0 = arith.constant 0 : index
    %c64 = arith.constant 64 : index
    %c128 = arith.constant 128 : index
    %c512 = arith.constant 512 : index
    %bx = gpu.block_id x
    %m = arith.muli %bx, %c128 : index
    %tq = xegpu.create_nd_tdesc %Q : memref<512x64xf16> -> !xegpu.tensor_desc<128x64xf16>
    %q = xegpu.load_nd %tq[%m, %c0] : !xegpu.tensor_desc<128x64xf16> -> vector<128x64xf16>
    %tk = xegpu.create_nd_tdesc %K : memref<512x64xf16> -> !xegpu.tensor_desc<64x64xf16>
    %tv = xegpu.create_nd_tdesc %V : memref<512x64xf16> -> !xegpu.tensor_desc<64x64xf16>
    %zero = arith.constant dense<0.0> : vector<128x64xf32>
    %ninf = arith.constant dense<0xFF800000> : vector<128x64xf32>
    %zero_row = arith.constant dense<0.0> : vector<128xf32>
    %ninf_row = arith.constant dense<0xFF800000> : vector<128xf32>
    %r:3 = scf.for %j = %c0 to %c512 step %c64 iter_args(%acc = %zero, %max = %ninf, %sum = %zero) -> (vector<128x64xf32>, vector<128x64xf32>, vector<128x64xf32>) {
      %k = xegpu.load_nd %tk[%j, %c0] : !xegpu.tensor_desc<64x64xf16> -> vector<64x64xf16>
      %kt = vector.transpose %k, [1, 0] : vector<64x64xf16> to vector<64x64xf16>
      %s = xegpu.dpas %q, %kt, %zero : vector<128x64xf16>, vector<64x64xf16>, vector<128x64xf32> -> vector<128x64xf32>
      %max_row = vector.multi_reduction <maximumf>, %s, %ninf_row [1] : vector<128x64xf32> to vector<128xf32>
      %max_col = vector.shape_cast %max_row : vector<128xf32> to vector<128x1xf32>
      %maxs = vector.broadcast %max_col : vector<128x1xf32> to vector<128x64xf32>
      %max_next = arith.maximumf %max, %maxs : vector<128x64xf32>
      %centred = arith.subf %s, %max_next : vector<128x64xf32>
      %p = math.exp %centred : vector<128x64xf32>
      %shift = arith.subf %max, %max_next : vector<128x64xf32>
      %alpha = math.exp %shift : vector<128x64xf32>
      %sum_scaled = arith.mulf %sum, %alpha : vector<128x64xf32>
      %sum_row = vector.multi_reduction <add>, %p, %zero_row [1] : vector<128x64xf32> to vector<128xf32>
      %sum_col = vector.shape_cast %sum_row : vector<128xf32> to vector<128x1xf32>
      %sums = vector.broadcast %sum_col : vector<128x1xf32> to vector<128x64xf32>
      %sum_next = arith.addf %sum_scaled, %sums : vector<128x64xf32>
      %acc_scaled = arith.mulf %acc, %alpha : vector<128x64xf32>
      %p16 = arith.truncf %p : vector<128x64xf32> to vector<128x64xf16>
      %v = xegpu.load_nd %tv[%j, %c0] : !xegpu.tensor_desc<64x64xf16> -> vector<64x64xf16>
      %acc_next = xegpu.dpas %p16, %v, %acc_scaled : vector<128x64xf16>, vector<64x64xf16>, vector<128x64xf32> -> vector<128x64xf32>
      scf.yield %acc_next, %max_next, %sum_next : vector<128x64xf32>, vector<128x64xf32>, vector<128x64xf32>
    }
    %o = arith.divf %r#0, %r#2 : vector<128x64xf32>
    %o16 = arith.truncf %o : vector<128x64xf32> to vector<128x64xf16>
    %to = xegpu.create_nd_tdesc %O : memref<512x64xf16> -> !xegpu.tensor_desc<128x64xf16>
    xegpu.store_nd %o16, %to[%m, %c0] : vector<128x64xf16>, !xegpu.tensor_desc<128x64xf16>
    gpu.return
  }
}
