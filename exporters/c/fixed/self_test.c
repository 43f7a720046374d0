static uint16_t mixed(uint16_t checksum, int32_t value)
{
    return (uint16_t)((uint32_t)checksum * 31 + (uint32_t)value + ((uint32_t)value >> 16));
}

/* Every bit of the features and the scores counts, as probabilities may be all or nothing on these rows. */
int SELF_TEST(input_t *x)
{
    uint16_t noise = 1, checksum = 0;
    for (size_t row = 0; row < N_TEST_ROWS; row++) {
        int16_t z[N_FEATURES];
        int32_t out[N_OUTPUTS] = {0};
        noise = make_test_row(x, noise);
        if (read_features(x, z, REACH)) {
            add_scores(z, out);
            for (size_t j = 0; j < N_FEATURES; j++) checksum = mixed(checksum, z[j]);
            for (size_t c = 0; c < N_OUTPUTS; c++) checksum = mixed(checksum, out[c]);
            checksum = mixed(checksum, apply_link(out));
            for (size_t c = 0; c < N_OUTPUTS; c++) checksum = mixed(checksum, out[c]);
        }
        checksum = mixed(checksum, UNFAMILIAR(x));
    }
    return ((checksum >> 15) ^ (checksum & 0x7fff)) ^ TEST_CHECKSUM;
}
