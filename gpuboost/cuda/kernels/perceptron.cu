// The elementwise parts of a network's step, which would otherwise be twenty launches.

extern "C" __global__ void gate(float* inputs, i64 n_inputs, float* values, i64 n_values) {
    for (i64 i = thread_index(); i < n_values; i += thread_count()) {
        if (i >= n_inputs) {
            values[i] = 1;
            continue;
        }
        const float x = inputs[i], reciprocal = 1 / sqrtf(1 + x * x);
        const float sine = x * reciprocal, opening = 0.5f + 0.5f * sine;
        values[i] = x * opening;
        inputs[i] = opening + 0.5f * sine * reciprocal * reciprocal;
    }
}

extern "C" __global__ void adam_step(
    float* parameters, const float* gradient, float* moments, i64 size, double momentum,
    double memory, double decay, double length) {
    float *sums = moments, *squares = moments + size;
    for (i64 i = thread_index(); i < size; i += thread_count()) {
        sums[i] = float(momentum) * sums[i] + gradient[i];
        squares[i] = float(memory) * squares[i] + gradient[i] * gradient[i] + 1e-20f;
        parameters[i] = float(decay) * parameters[i] - float(length) * sums[i] / sqrtf(squares[i]);
    }
}
