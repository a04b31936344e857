/* Where a bucket is: what the URL and the variables for endpoint, region and authorities say. */
#include "s3/address.h"

#include "s3/message.h"

#include <curl/curl.h>
#include <string.h>
#include <unistd.h>

/* A key has at most 1,024 bytes, of which kvstow's names take 400. */
#define LONGEST_PREFIX 600
#define LONGEST_BUCKET 255

/* People put passwords into URLs. */
static const char *shown(const char *url)
{
    return strpbrk(url, "@?") ? "(not shown)" : url;
}

/* The length of the UTF-8 character at `at`; 0 if it is malformed or a control character. */
static size_t character_length(const unsigned char *at)
{
    static const uint32_t least[] = {0, 0x20, 0xa0, 0x800, 0x10000};
    if ((*at >= 0x7f && *at < 0xc0) || *at > 0xf4)
        return 0;
    size_t length = *at < 0x80 ? 1 : *at < 0xe0 ? 2 : *at < 0xf0 ? 3 : 4;
    uint32_t code = length == 1 ? *at : *at & (0x7fu >> length);
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3fu);
    }
    bool surrogate = code >= 0xd800 && code < 0xe000;
    return code < least[length] || surrogate || code > 0x10ffff ? 0 : length;
}

static const char *fault_of_prefix(const char *prefix)
{
    if (strlen(prefix) > LONGEST_PREFIX + 1)
        return "is longer than 600 bytes";
    for (const char *at = prefix; *at;) {
        size_t length = character_length((const unsigned char *)at);
        if (!length)
            return "has a control character or is not UTF-8";
        at += length;
    }
    /* Stores and the proxies before them resolve such parts, each in its own way. */
    for (const char *part = prefix; *part; part += strcspn(part, "/") + 1) {
        if (part[0] == '/' || !strncmp(part, "./", 2) || !strncmp(part, "../", 3))
            return "has a part that is empty, \".\" or \"..\"";
    }
    return NULL;
}

static size_t length_without_slashes(const char *path)
{
    size_t length = strlen(path);
    while (length && path[length - 1] == '/')
        length--;
    return length;
}

static kvstow_status read_url(kvs_s3_address *address, const char *url)
{
    if (strncmp(url, "s3://", 5))
        return KVS_S3_FAIL(KVSTOW_INVALID,
                           "the shared store's URL \"%s\" is not of the form s3://bucket/prefix; "
                           "a server's address goes in AWS_ENDPOINT_URL",
                           shown(url));
    size_t bucket_length = strcspn(url + 5, "/");
    const char *prefix = url + 5 + bucket_length;
    prefix += *prefix == '/';
    kvs_s3_add_bytes(&address->bucket, url + 5, bucket_length);
    kvs_s3_add_bytes(&address->prefix, prefix, length_without_slashes(prefix));
    if (address->prefix.length)
        kvs_s3_add(&address->prefix, "/");
    kvs_s3_add_bytes(&address->url, url, length_without_slashes(url));
    if (address->bucket.failed || address->prefix.failed || address->url.failed)
        return KVS_S3_NO_MEMORY();

    const char *bucket = kvs_s3_string(&address->bucket);
    if (!*bucket || *bucket == '.' || bucket_length > LONGEST_BUCKET ||
        !kvs_s3_is_made_of(bucket, "-._"))
        return KVS_S3_FAIL(KVSTOW_INVALID,
                           "the URL \"%s\" names no bucket, whose name has only letters, digits, "
                           "'-' and '.'; a server's address goes in AWS_ENDPOINT_URL",
                           shown(url));
    const char *fault = fault_of_prefix(kvs_s3_string(&address->prefix));
    if (fault)
        return KVS_S3_FAIL(KVSTOW_INVALID, "the prefix in the URL of bucket %s %s", bucket, fault);
    return KVSTOW_OK;
}

static kvstow_status read_region(kvs_s3_address *address)
{
    const char *variable = kvs_s3_variable("AWS_REGION") ? "AWS_REGION" : "AWS_DEFAULT_REGION";
    const char *region = kvs_s3_variable(variable);
    if (region && (strlen(region) > 63 || !kvs_s3_is_made_of(region, "-_")))
        return KVS_S3_FAIL(KVSTOW_INVALID, "%s is no region's name, such as us-east-1", variable);
    kvs_s3_add(&address->region, "%s", region ? region : "us-east-1");
    return KVSTOW_OK;
}

/* Amazon's certificates cover a bucket in the host's name only if it is one plain label. */
static void use_amazon(kvs_s3_address *address)
{
    const char *bucket = kvs_s3_string(&address->bucket);
    const char *region = kvs_s3_string(&address->region);
    size_t label = strspn(bucket, "abcdefghijklmnopqrstuvwxyz0123456789-");
    if (label == address->bucket.length && label <= 63)
        kvs_s3_add(&address->host, "%s.", bucket);
    else
        kvs_s3_add(&address->root, "/%s", bucket);
    kvs_s3_add(&address->host, "s3.%s.amazonaws.com%s", region,
               strncmp(region, "cn-", 3) ? "" : ".cn");
    kvs_s3_add(&address->origin, "https://%s", kvs_s3_string(&address->host));
}

static bool use_parsed(kvs_s3_address *address, CURLU *parsed)
{
    char *scheme = NULL, *host = NULL, *port = NULL, *path = NULL;
    curl_url_get(parsed, CURLUPART_PORT, &port, CURLU_NO_DEFAULT_PORT);
    bool good = !curl_url_get(parsed, CURLUPART_SCHEME, &scheme, 0) &&
                !curl_url_get(parsed, CURLUPART_HOST, &host, 0) &&
                !curl_url_get(parsed, CURLUPART_PATH, &path, CURLU_URLDECODE) &&
                (!strcmp(scheme, "http") || !strcmp(scheme, "https"));
    if (good) {
        kvs_s3_add(&address->host, "%s%s%s", host, port ? ":" : "", port ? port : "");
        kvs_s3_add(&address->origin, "%s://%s", scheme, kvs_s3_string(&address->host));
        path[length_without_slashes(path)] = '\0';
        kvs_s3_add_path(&address->root, path);
        kvs_s3_add(&address->root, "/%s", kvs_s3_string(&address->bucket));
    }
    curl_free(scheme);
    curl_free(host);
    curl_free(port);
    curl_free(path);
    return good;
}

static kvstow_status read_endpoint(kvs_s3_address *address)
{
    const char *variable =
        kvs_s3_variable("AWS_ENDPOINT_URL_S3") ? "AWS_ENDPOINT_URL_S3" : "AWS_ENDPOINT_URL";
    const char *endpoint = kvs_s3_variable(variable);
    if (!endpoint) {
        use_amazon(address);
        return KVSTOW_OK;
    }
    CURLU *parsed = curl_url();
    if (!parsed)
        return KVS_S3_NO_MEMORY();
    bool good = !strpbrk(endpoint, "@?# ") && !curl_url_set(parsed, CURLUPART_URL, endpoint, 0) &&
                use_parsed(address, parsed);
    curl_url_cleanup(parsed);
    if (!good)
        return KVS_S3_FAIL(KVSTOW_INVALID,
                           "%s is \"%s\"; an endpoint looks like https://host or "
                           "http://host:port, with no user or query",
                           variable, shown(endpoint));
    return KVSTOW_OK;
}

static kvstow_status read_authorities(kvs_s3_address *address)
{
    const char *path = kvs_s3_variable("AWS_CA_BUNDLE");
    if (!path)
        return KVSTOW_OK;
    kvs_s3_add_absolute(&address->authorities, path);
    if (!address->authorities.failed && access(kvs_s3_string(&address->authorities), R_OK))
        return KVS_S3_FAIL(KVSTOW_INVALID, "AWS_CA_BUNDLE names %s, which cannot be read: %m",
                           path);
    return KVSTOW_OK;
}

kvstow_status kvs_s3_address_read(kvs_s3_address *address, const char *url)
{
    kvstow_status status = read_url(address, url);
    if (!status)
        status = read_region(address);
    if (!status)
        status = read_endpoint(address);
    if (!status)
        status = read_authorities(address);
    if (address->region.failed || address->host.failed || address->origin.failed ||
        address->root.failed || address->authorities.failed)
        return KVS_S3_NO_MEMORY();
    return status;
}

void kvs_s3_address_free(kvs_s3_address *address)
{
    kvs_s3_text_free(&address->url);
    kvs_s3_text_free(&address->bucket);
    kvs_s3_text_free(&address->prefix);
    kvs_s3_text_free(&address->region);
    kvs_s3_text_free(&address->host);
    kvs_s3_text_free(&address->origin);
    kvs_s3_text_free(&address->root);
    kvs_s3_text_free(&address->authorities);
}
