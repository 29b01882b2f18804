// Subgroup level: an 8x32 product whose 32-wide loads are consumed in 16-wide slices.
gpu.module @sliced [#xevm.target<chip = "bmg">] {
  gpu.func @sliced(%A: memref<64x64xf16>, %B: memref<64x64xf16>, %C: memref<64x64xf32>) kernel
      attributes {known_block_size = array<i32: 16, 1, 1>} {
    %c0 = arith.constant 0 : index
    %c16 = arith.constant 16 : index
    %ta = xegpu.create_nd_tdesc %A : memref<64x64xf16> -> !xegpu.tensor_desc<8x32xf16>
    %a = xegpu.load_nd %ta[%c0, %c0] : !xegpu.tensor_desc<8x32xf16> -> vector<8x32xf16>
    %tb = xegpu.create_nd_tdesc %B : memref<64x64xf16> -> !xegpu.tensor_desc<32x32xf16>
    %b = xegpu.load_nd %tb[%c0, %c0] : !xegpu.tensor_desc<32x32xf16> -> vector<32x32xf16>
    %zero = arith.constant dense<0.0> : vector<8x16xf32>
    %tc = xegpu.create_nd_tdesc %C : memref<64x64xf32> -> !xegpu.tensor_desc<8x16xf32>
    %a_k0 = vector.extract_strided_slice %a {offsets = [0, 0], sizes = [8, 16], strides = [1, 1]} : vector<8x32xf16> to vector<8x16xf16>
    %a_k1 = vector.extract_strided_slice %a {offsets = [0, 16], sizes = [8, 16], strides = [1, 1]} : vector<8x32xf16> to vector<8x16xf16>
    %b_k0_n0 = vector.extract_strided_slice %b {offsets = [0, 0], sizes = [16, 16], strides = [1, 1]} : vector<32x32xf16> to vector<16x16xf16>
    %d_k0_n0 = xegpu.dpas %a_k0, %b_k0_n0, %zero : vector<8x16xf16>, vector<16x16xf16>, vector<8x16xf32> -> vector<8x16xf32>
    %b_k1_n0 = vector.extract_strided_slice %b {offsets = [16, 0], sizes = [16, 16], strides = [1, 1]} : vector<32x32xf16> to vector<16x16xf16>
    %d_k1_n0 = xegpu.dpas %a_k1, %b_k1_n0, %d_k0_n0 : vector<8x16xf16>, vector<16x16xf16>, vector<8x16xf32> -> vector<8x16xf32>
    xegpu.store_nd %d_k1_n0, %tc[%c0, %c0] : vector<8x16xf32>, !xegpu.tensor_desc<8x16xf32>
    %b_k0_n1 = vector.extract_strided_slice %b {offsets = [0, 16], sizes = [16, 16], strides = [1, 1]} : vector<32x32xf16> to vector<16x16xf16>
    %d_k0_n1 = xegpu.dpas %a_k0, %b_k0_n1, %zero : vector<8x16xf16>, vector<16x16xf16>, vector<8x16xf32> -> vector<8x16xf32>
    %b_k1_n1 = vector.extract_strided_slice %b {offsets = [16, 16], sizes = [16, 16], strides = [1, 1]} : vector<32x32xf16> to vector<16x16xf16>
    %d_k1_n1 = xegpu.dpas %a_k1, %b_k1_n1, %d_k0_n1 : vector<8x16xf16>, vector<16x16xf16>, vector<8x16xf32> -> vector<8x16xf32>
    xegpu.store_nd %d_k1_n1, %tc[%c0, %c16] : vector<8x16xf32>, !xegpu.tensor_desc<8x16xf32>
    gpu.return
  }
}
