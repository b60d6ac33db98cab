//! The time and the region that a signature is for.

use std::time::SystemTime;

/// Global endpoints, such as IAM's, are signed for this region.
const GLOBAL_REGION: &str = "us-east-1";
const DAY: u64 = 24 * 60 * 60;

/// `YYYYMMDDTHHMMSSZ`
pub fn timestamp(time: SystemTime) -> String {
    let seconds = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
    let (mut year, mut month, mut days) = (1970, 1, seconds / DAY);
    while days >= days_in(year, month) {
        days -= days_in(year, month);
        (year, month) = (year + month / 12, month % 12 + 1);
    }
    let (hour, minute, second) = (seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
    format!("{year}{month:02}{:02}T{hour:02}{minute:02}{second:02}Z", days + 1)
}

fn days_in(year: u32, month: u32) -> u64 {
    match month {
        2 if year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400)) => 29,
        2 => 28,
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

/// The region in one of AWS's own host names. It comes last, or before a service such as `es`.
pub fn region(authority: &str) -> Option<&str> {
    let host = authority.split(':').next()?.trim_end_matches('.');
    let domains = [".amazonaws.com", ".amazonaws.com.cn", ".api.aws", ".on.aws"];
    let labels = domains.iter().find_map(|domain| host.strip_suffix(domain))?;
    // What comes before `s3` is a bucket's name.
    let candidates = labels.rsplit('.').take(2).take_while(|&label| label != "s3");
    let named = candidates.map(|label| label.trim_start_matches("s3-")).find(|label| is_region(label));
    named.or(host.ends_with(domains[0]).then_some(GLOBAL_REGION))
}

fn is_region(label: &str) -> bool {
    let parts: Vec<_> = label.split('-').collect();
    matches!(parts[..], [area, _, .., number] if area.len() == 2 && number.parse::<u8>().is_ok())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn timestamps() {
        let at = |seconds| timestamp(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds));
        assert_eq!(at(951_868_799), "20000229T235959Z");
        assert_eq!(at(1_798_761_599), "20261231T235959Z");
        assert_eq!(at(4_107_542_400), "21000301T000000Z");
    }

    #[test]
    fn regions() {
        for (host, expected) in [
            ("bedrock-runtime.eu-west-3.amazonaws.com:443", Some("eu-west-3")),
            ("b.s3.dualstack.us-gov-west-1.amazonaws.com", Some("us-gov-west-1")),
            ("b.s3-us-west-2.amazonaws.com", Some("us-west-2")),
            ("search-x.ap-south-1.es.amazonaws.com", Some("ap-south-1")),
            ("sts.cn-north-1.amazonaws.com.cn", Some("cn-north-1")),
            ("x.lambda-url.eu-north-1.on.aws", Some("eu-north-1")),
            ("my-bucket-1.s3.amazonaws.com", Some("us-east-1")),
            ("iam.amazonaws.com", Some("us-east-1")),
            ("iam.amazonaws.com.cn", None),
            ("s3.eu-west-1.example.com", None),
        ] {
            assert_eq!(region(host), expected, "{host}");
        }
    }
}
