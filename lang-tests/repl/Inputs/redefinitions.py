"""Prints a session with many redefinitions."""

print("""using CUDA
a = CUDA.zeros(Int, 1); right = true;
helper() = 1;
store!(a) = (a[1] = helper(); nothing);
held = @cuda launch=false store!(a);
adder(n) = x -> x + n;
add3 = adder(3);
late(x) = (@assert x > 0; Tuple{T,T} where {T<:Real}; 4x);
total(n) = (s = 0; for _ in 1:n; s += helper(); end; s);""")
for k in range(2, 21):
    print(f"helper() = {k};\nadder(n) = {k};\n@cuda store!(a);")
    print(f"right &= Array(a) == [{k}] && total(10^6) == {k} * 10^6;")
print('held(a); println(right, " ", Array(a)[1], " ", add3(4), " ", late(3), " ", total(1))')
