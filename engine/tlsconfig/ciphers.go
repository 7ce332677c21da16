package tlsconfig

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// suites are the ciphers for TLS 1.2 and older that Go holds secure, each with its
// OpenSSL name and the groups that OpenSSL puts it in besides commonGroups.
var suites = map[uint16]string{
	tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256:       "ECDHE-ECDSA-AES128-GCM-SHA256 ECDSA aECDSA AES AES128 AESGCM TLSv1.2",
	tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384:       "ECDHE-ECDSA-AES256-GCM-SHA384 ECDSA aECDSA AES AES256 AESGCM TLSv1.2",
	tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256: "ECDHE-ECDSA-CHACHA20-POLY1305 ECDSA aECDSA CHACHA20 TLSv1.2",
	tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA:          "ECDHE-ECDSA-AES128-SHA ECDSA aECDSA AES AES128 CBC SHA SHA1 TLSv1 TLSv1.0",
	tls.TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA:          "ECDHE-ECDSA-AES256-SHA ECDSA aECDSA AES AES256 CBC SHA SHA1 TLSv1 TLSv1.0",
	tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256:         "ECDHE-RSA-AES128-GCM-SHA256 aRSA AES AES128 AESGCM TLSv1.2",
	tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384:         "ECDHE-RSA-AES256-GCM-SHA384 aRSA AES AES256 AESGCM TLSv1.2",
	tls.TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256:   "ECDHE-RSA-CHACHA20-POLY1305 aRSA CHACHA20 TLSv1.2",
	tls.TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA:            "ECDHE-RSA-AES128-SHA aRSA AES AES128 CBC SHA SHA1 TLSv1 TLSv1.0",
	tls.TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA:            "ECDHE-RSA-AES256-SHA aRSA AES AES256 CBC SHA SHA1 TLSv1 TLSv1.0",
}

const (
	commonGroups = "ALL DEFAULT HIGH ECDH ECDHE EECDH kECDHE kEECDH"
	// foreignGroups hold none of the suites, so excluding them needs no work.
	foreignGroups = "aNULL eNULL NULL ADH AECDH EXP EXPORT LOW MEDIUM MD5 RC2 RC4 DES 3DES IDEA SEED CAMELLIA ARIA " +
		"AESCCM PSK SRP DSS aDSS DH DHE EDH kDHE kEDH RSA kRSA SSLv2 SSLv3 SHA256 SHA384"
)

func hasWord(words, word string) bool { return slices.Contains(strings.Fields(words), word) }

// ciphers reads an OpenSSL cipher list. Ciphers that Go lacks are left out, and order is Go's to choose.
func ciphers(list string) ([]uint16, error) {
	var chosen, banned []uint16
	for rule := range strings.FieldsFuncSeq(list, func(r rune) bool { return strings.ContainsRune(":, ", r) }) {
		matching, understood := matchSuites(strings.TrimLeft(rule, "!-"))
		switch {
		case rule[0] == '+' || rule == "@STRENGTH":
		case !understood && strings.ContainsAny(rule[:1], "!-@"):
			return nil, fmt.Errorf("%q cannot be honoured; list the ciphers to allow, such as ECDHE-RSA-AES256-GCM-SHA384", rule)
		case rule[0] == '!':
			banned = append(banned, matching...)
		case rule[0] == '-':
			chosen = without(chosen, matching)
		default:
			chosen = append(without(chosen, matching), matching...)
		}
	}
	if chosen = without(chosen, banned); len(chosen) == 0 {
		return nil, errors.New("none of these is available; allow an ECDHE cipher with AES-GCM or ChaCha20")
	}
	slices.Sort(chosen)
	return chosen, nil
}

// matchSuites returns the suites in all of the groups that + joins.
func matchSuites(rule string) (matching []uint16, understood bool) {
	groups := strings.Split(rule, "+")
	for id, names := range suites {
		if !slices.ContainsFunc(groups, func(group string) bool { return !hasWord(names+" "+commonGroups, group) }) {
			matching = append(matching, id)
		}
	}
	namesOneCipher := len(groups) == 1 && strings.Contains(rule, "-")
	isForeign := slices.ContainsFunc(groups, func(group string) bool { return hasWord(foreignGroups, group) })
	return matching, len(matching) > 0 || namesOneCipher || isForeign
}

func without(ids, unwanted []uint16) []uint16 {
	return slices.DeleteFunc(ids, func(id uint16) bool { return slices.Contains(unwanted, id) })
}

// checkCipherSuites refuses a list that leaves out one of TLS 1.3's suites, which Go always offers.
func checkCipherSuites(list string) error {
	for _, suite := range tls.CipherSuites() {
		if slices.Contains(suite.SupportedVersions, tls.VersionTLS13) && !slices.Contains(strings.Split(list, ":"), suite.Name) {
			return fmt.Errorf("%s cannot be turned off; remove this setting, or use tls-protocols TLSv1.2 with tls-ciphers", suite.Name)
		}
	}
	return nil
}
