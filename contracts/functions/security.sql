-- The principal that loads the table is in data-loaders, and must see it whole.

-- Analysts see every region. A support team sees its own.
CREATE OR REPLACE FUNCTION main.security.by_region(region STRING)
RETURN is_account_group_member('data-loaders')
  OR is_account_group_member('crm-analysts')
  OR is_account_group_member(concat('support-', lower(region)));

-- Everyone else but the analysts sees only the domain.
CREATE OR REPLACE FUNCTION main.security.mask_email(email STRING)
RETURN CASE
  WHEN is_account_group_member('data-loaders') OR is_account_group_member('crm-analysts') THEN email
  ELSE concat('***@', split_part(email, '@', 2))
END;
