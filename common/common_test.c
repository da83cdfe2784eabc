#include "common/html.h"
#include "common/output.h"
#include "common/payload.h"
#include "common/random.h"
#include "common/secret.h"
#include "common/spelling.h"
#include "common/unit/unit.h"
#include "common/units.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define REFUSED UINT64_MAX

static uint64_t parsed(bool (*parse)(const char *, uint64_t *, struct error *), const char *text)
{
    uint64_t value;
    struct error error;
    return parse(text, &value, &error) ? value : REFUSED;
}

static void units_are_read_as_people_type_them(void)
{
    CU_ASSERT_EQUAL(parsed(size_parse, "4096"), 4096);
    CU_ASSERT_EQUAL(parsed(size_parse, "64k"), 64 * KIB);
    CU_ASSERT_EQUAL(parsed(size_parse, "1.5 MiB"), 3 * MIB / 2);
    CU_ASSERT_EQUAL(parsed(size_parse, "8GB"), 8 * GIB);
    CU_ASSERT_EQUAL(parsed(duration_parse, "0.1s"), 100 * MILLISECOND);
    CU_ASSERT_EQUAL(parsed(duration_parse, "250 us"), 250 * MICROSECOND);
    CU_ASSERT_EQUAL(parsed(count_parse, "010"), 10);
    CU_ASSERT_EQUAL(parsed(count_parse, "0x10"), 16);
}

static void nonsense_is_refused(void)
{
    static const char *const texts[] = {
        "",  "-1",  "+1",  " 1", "1.5", "1e3",  "nan",
        "K", "1KK", "1,5", ".",  "0x",  "1..K", "99999999999999999999"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        CU_ASSERT_EQUAL(parsed(count_parse, texts[i]), REFUSED);
        CU_ASSERT_EQUAL(parsed(size_parse, texts[i]), REFUSED);
        CU_ASSERT_EQUAL(parsed(duration_parse, texts[i]), REFUSED);
    }
    CU_ASSERT_EQUAL(parsed(size_parse, "99999999T"), REFUSED);
    CU_ASSERT_EQUAL(parsed(duration_parse, "5"), REFUSED);
}

static void units_are_written_short(void)
{
    CU_ASSERT_STRING_EQUAL(size_text(1023).text, "1023 B");
    CU_ASSERT_STRING_EQUAL(size_text(3 * MIB / 2).text, "1.5 MiB");
    CU_ASSERT_STRING_EQUAL(size_text(UINT64_MAX).text, "16 EiB");
    CU_ASSERT_STRING_EQUAL(duration_text(999.7).text, "1 us");
    CU_ASSERT_STRING_EQUAL(duration_text(7.2e12).text, "7200 s");
}

static void any_part_of_a_payload_checks_and_any_change_shows(void)
{
    static uint8_t whole[10000];
    struct random random = random_seeded(1, 0);
    for (uint64_t key = 0; key < 300; key++) {
        size_t start = random_below(&random, 100), size = random_between(&random, 8, 9000);
        size_t wrong = random_below(&random, size);
        payload_fill(whole, sizeof whole, key, 0);
        CU_ASSERT_EQUAL(payload_check(whole + start, size, key, start), size);
        CU_ASSERT(payload_check(whole + start, size, key + 1, start) < size);
        CU_ASSERT(payload_check(whole + start, size, key, start + 128) < size);
        whole[start + wrong] ^= 1U << key % 8;
        CU_ASSERT_EQUAL(payload_check(whole + start, size, key, start), wrong);
    }
}

static off_t size_of(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_size : -1;
}

static void a_file_appears_whole_or_not_at_all(void)
{
    char folder[] = "/tmp/railyard-XXXXXX", path[64], link[64];
    struct error error;
    CU_ASSERT_FATAL(mkdtemp(folder) != NULL);
    snprintf(path, sizeof path, "%s/file", folder);
    snprintf(link, sizeof link, "%s/link", folder);

    FILE *stream = output_open(path, &error);
    CU_ASSERT(fputs("old", stream) >= 0 && fflush(stream) == 0 && size_of(path) == -1);
    CU_ASSERT(output_commit(stream, &error) && size_of(path) == 3);
    stream = output_open(path, &error);
    fputs("abandoned", stream);
    output_discard(stream);
    CU_ASSERT(output_check(path, &error) && size_of(path) == 3);

    CU_ASSERT(symlink(path, link) == 0);
    stream = output_open(link, &error);
    CU_ASSERT(fputs("newer", stream) >= 0 && output_commit(stream, &error) && size_of(path) == 5);

    stream = output_open("/dev/full", &error);
    CU_ASSERT(fputs("lost", stream) >= 0 && !output_commit(stream, &error));
    CU_ASSERT_STRING_EQUAL(error.text, "cannot write /dev/full: No space left on device");
    CU_ASSERT(!output_check(folder, &error));
    CU_ASSERT(unlink(path) == 0 && unlink(link) == 0 && rmdir(folder) == 0);
}

static const char *suggestion(const char *typed)
{
    struct spelling spelling = {.typed = typed};
    spelling_offer(&spelling, "check");
    spelling_offer(&spelling, "bench");
    spelling_offer(&spelling, "calibrate");
    return spelling.best ? spelling.best : "";
}

static void only_near_words_are_suggested(void)
{
    CU_ASSERT_STRING_EQUAL(suggestion("chekc"), "check");
    CU_ASSERT_STRING_EQUAL(suggestion("BENCHMARK"), "bench");
    CU_ASSERT_STRING_EQUAL(suggestion("cal"), "calibrate");
    CU_ASSERT_STRING_EQUAL(suggestion("install"), "");
}

static void text_stays_text_in_a_page(void)
{
    char *page;
    size_t size;
    FILE *out = open_memstream(&page, &size), *inner = html_open(out);
    html_print(out, "<%s>", "a&'\"\x01 µ \xff\xc0\x80\xed\xa0\x80\xef\xbf\xbf\xe2\x82");
    fputc(0xc2, inner);
    fflush(inner);
    fputs("\xb5<", inner);
    fclose(inner);
    fclose(out);
    CU_ASSERT_STRING_EQUAL(page, "&#60;a&#38;&#39;&#34;? µ ???????????&#62;µ&#60;");
    free(page);
}

static void secrets_are_told_from_settings(void)
{
    static const char *const secrets[] = {"NCCL_MYNET_TOKEN=x",
                                          "NCCL_MYNET_APIKEY=1",
                                          "fi_my_password=word",
                                          "OFI_NCCL_PSK=plain",
                                          "NCCL_STORE=redis://me:word@host",
                                          "NCCL_URL=https://host/?sig=1",
                                          "NCCL_X=0a1b2c3d4e5f",
                                          "NCCL_X=aBcDeFgH",
                                          "NCCL_X=/aB3dE5f/7GhI9+jK",
                                          "NCCL_X=it$me!"};
    static const char *const settings[] = {"NCCL_PROTO=LL128,Simple",
                                           "NCCL_SOCKET_IFNAME=^=enp12s0f1,docker0",
                                           "NCCL_IB_PKEY=0x7fff",
                                           "NCCL_IB_HCA=mlx5_0:1",
                                           "FI_PROVIDER=tcp;ofi_rxm",
                                           "RAILYARD_RAIL_TIMEOUT_MS=60000",
                                           "NCCL_DEBUG_FILE=/tmp/aB3dE5f.%h",
                                           "LD_PRELOAD=libaB3dE5f.so",
                                           "NCCL_TOKEN=",
                                           "MY_BYPASS=1",
                                           "NCCL_COMM_ID=192.0.2.1:29500",
                                           "MY_CREDITS=64"};
    for (size_t i = 0; i < COUNT_OF(secrets); i++)
        CU_ASSERT(may_be_secret(secrets[i]));
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        CU_ASSERT(!may_be_secret(settings[i]));

    char log[] = "swordfish and marlin-7 on aB3dE5f, Simple";
    setenv("CI_JOB_TOKEN", "swordfish", true);
    setenv("HOSTNAME", "aB3dE5f", true);
    setenv("NCCL_PROTO", "Simple", true);
    secrets_add("MY_KEY=marlin-7");
    secrets_mask(log);
    CU_ASSERT_STRING_EQUAL(log, "********* and ******** on aB3dE5f, Simple");
}

UNIT_TESTS(UNIT(text_stays_text_in_a_page), UNIT(secrets_are_told_from_settings),
           UNIT(units_are_read_as_people_type_them), UNIT(nonsense_is_refused),
           UNIT(units_are_written_short), UNIT(any_part_of_a_payload_checks_and_any_change_shows),
           UNIT(a_file_appears_whole_or_not_at_all), UNIT(only_near_words_are_suggested));
